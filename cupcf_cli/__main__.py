from cupcf_cli.cli.main import main

main()
