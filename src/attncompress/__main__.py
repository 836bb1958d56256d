from attncompress.cli import main

main()
