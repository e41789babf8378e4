from raycascade.cli.main import main

main(prog_name="raycascade")
