from evalhub.cli import main

main(prog_name="evalhub")
