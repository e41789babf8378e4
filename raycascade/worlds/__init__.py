"""The built-in worlds, each in a folder of its own that has its `WORLDS` and its `PRESETS`."""

FOLDERS = ("pusht", "bullet", "occlusion")
