from dpmbias.cli import main

main(prog_name="dpmbias")
