"""The controller's entry point."""

import gc

if __name__ == "__main__":
    # A start is mostly imports, where the garbage collector would find nothing.
    gc.set_threshold(50_000)
    from onggi_controller.commands import main

    try:
        main()
    finally:
        gc.freeze()  # or the exit would scan every module once more
