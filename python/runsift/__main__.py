from runsift.cli import main

main()
