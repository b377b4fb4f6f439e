"""The command line: flags and printing."""

import gc
import sys

from stream_monitor.cli import process
from throughput_core.errors import UserError, printable, spell_settings_as_flags


def main() -> None:
    process.hold_reloads()  # Before any import that takes time.
    process.outlive_readers()
    process.tune()
    from stream_monitor.cli import log_format
    from stream_monitor.cli.app import app

    log_format.configure()
    spell_settings_as_flags()
    try:
        try:
            app(prog_name="stream-monitor")
        finally:
            sys.stdout.flush()
    except UserError as error:
        print(f"error: {printable(str(error), 4000)}", file=sys.stderr)
        sys.exit(1)
    finally:
        gc.freeze()  # Spares the exit a search through everything imported.
