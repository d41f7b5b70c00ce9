from specwatch.cli import main

main(prog_name="specwatch")
