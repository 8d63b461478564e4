from reberth.services.cli.main import main

main()
