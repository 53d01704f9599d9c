from handspan.cli import main

main()
