from organmotion.cli.app import main

main()
