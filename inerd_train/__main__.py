from inerd_train.cli import main

main()
