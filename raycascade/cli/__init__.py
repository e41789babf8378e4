"""The command line. Commands import what they use when called, so that --help is instant."""
