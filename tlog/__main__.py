from tlog._cli.main import main

main()
