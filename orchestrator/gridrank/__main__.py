from gridrank.cli import main

main()
