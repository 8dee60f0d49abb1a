from dcc.cli.main import main

main()
