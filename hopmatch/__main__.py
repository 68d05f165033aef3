from hopmatch.cli import main

main()
