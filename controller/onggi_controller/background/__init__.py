"""Work that runs beside requests, on a timer or when the store says that it is due."""
