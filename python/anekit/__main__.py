from anekit_command import main

main()
