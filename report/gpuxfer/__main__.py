from gpuxfer.cli.main import main

main()
