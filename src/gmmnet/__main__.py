"""`python -m gmmnet` is the gmmnet command."""

from gmmnet.cli import main

if __name__ == "__main__":
    main()
