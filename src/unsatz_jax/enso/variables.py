"""The five monthly anomalies of an ENSO model, always in this order."""

NAMES = ("TC", "TE", "hW", "u", "tau")
SCALES = (7.5, 7.5, 150.0, 1.5, 5.0)
UNITS = ("°C", "°C", "m", "m/s", "m/s")
MEANINGS = ("Niño 4 SST", "Niño 3 SST", "western thermocline depth", "central zonal current", "western 850 hPa wind")


def month_number(year: int, month: int) -> int:
    """Months are counted from January of the year 0, so a number's remainder by 12 is 0 for January."""
    return 12 * year + month - 1


def month_label(number: int) -> str:
    return f"{number // 12:04d}-{number % 12 + 1:02d}"
