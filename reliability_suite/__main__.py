from reliability_suite.cli import main

main()
