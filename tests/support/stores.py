"""The real store, as the base of a test's rig."""

from sqlalchemy import event

from onggi_controller.store.database import Store


def _never_flush(connection, _record):
    connection.execute("PRAGMA synchronous=OFF")


class StoreRig:
    def __init__(self, state, settings, store_class=Store):
        self.store = store_class.open(state, settings)
        if not self.store.shared:
            # No rig cuts the power, so no commit need wait for the disk.
            event.listen(self.store._engine, "connect", _never_flush)
            self.store._engine.dispose()

    def do(self, work, *arguments, **options):
        with self.store.transaction(writes=True) as db:
            return work(db, *arguments, **options)

    def use_no_thread(self):
        """This makes thousands of transactions quick."""

        async def run(work, *, writes):
            with self.store.transaction(writes=writes) as db:
                return work(db)

        self.store._run = run
