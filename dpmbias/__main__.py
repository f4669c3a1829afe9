from dpmbias.cli._main import main

main(prog_name="dpmbias")
