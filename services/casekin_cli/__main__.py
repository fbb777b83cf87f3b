from casekin_cli.main import main

main()
