"""`unsatz enso fetch` and `unsatz enso indices`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from unsatz_jax.cli.common import AsJson, check_outputs, pairs, print_json
from unsatz_jax.cli.enso_options import span_of_years
from unsatz_jax.errors import DataError
lazy from unsatz_jax.data.tables import write_csv
lazy from unsatz_jax.enso import download
lazy from unsatz_jax.enso.gate import GateResult, check_indices
lazy from unsatz_jax.enso.indices import PAPER_BASE, build_indices, netcdf_files


def fetch(
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Save here, not in the user's cache.")] = None,
    url: Annotated[str | None, typer.Option("--url", metavar="URL", help="A mirror's folder of the files.")] = None,
    as_json: AsJson = False,
) -> None:
    """Download the paper's observations, and check their hashes."""
    result = download.fetch(out, url=url)
    if as_json:
        print_json(result.to_dict())
    else:
        print(result)


def indices(
    fields: Annotated[
        list[Path] | None, typer.Argument(metavar="[FIELDS]...", help="netCDF files, or folders of them.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="F.csv", help="Write here, not to standard output.")] = None,
    base: Annotated[
        str | None, typer.Option(metavar="FIRST-LAST", help="The years of the climatology, if not 1981-2010.")
    ] = None,
    absolute: Annotated[bool, typer.Option("--absolute", help="Subtract no climatology.")] = False,
    variables: Annotated[
        list[str] | None,
        typer.Option("--var", metavar="FIELD=NAME", help="The variable that holds sst, pottmp, ucur or uwnd."),
    ] = None,
    check: Annotated[Path | None, typer.Option(metavar="TABLE", help="Put this table through the data gate.")] = None,
    reference: Annotated[
        Path | None,
        typer.Option("--reference", "--obs", metavar="PATH", help="The gate's table, or folder of observations."),
    ] = None,
    years: Annotated[str | None, typer.Option(metavar="FIRST-LAST", help="The years that the gate compares.")] = None,
    as_json: AsJson = False,
) -> None:
    """Build the five indices from raw fields, or check a table of them against a reference."""
    if check and (fields or out or base or absolute or variables):
        raise DataError("--check takes a finished table. To build one and check it, give FIELDS and --reference.")
    if not check and not fields:
        raise DataError("give netCDF files or folders to build the indices from, or a table with --check")
    if base and absolute:
        raise DataError("give either --base or --absolute")
    if years and not (check or reference):
        raise DataError("--years is for the data gate, so it needs --reference")
    base_years, gate_years = span_of_years(base, "--base"), span_of_years(years, "--years")

    gate: GateResult | None
    if check:
        gate = check_indices(check, reference, years=gate_years)
        facts = gate.to_dict()
    else:
        files = netcdf_files(fields or ())
        check_outputs([out], [*files, reference, *(reference.glob("*") if reference else ())])
        climatology = None if absolute else base_years or PAPER_BASE
        built = build_indices(files, base=climatology, variables=pairs(variables, "--var"))
        print(built, file=sys.stderr)
        if out or not (as_json or reference):
            print(write_csv(built.table.round(6), out) or "", end="")
        gate = check_indices(built.table, reference, years=gate_years) if reference else None
        facts = (gate.to_dict() if gate else {}) | built.to_dict()
    if as_json:
        print_json(facts)
    elif gate:
        print(gate)
    if gate and not gate.passed:
        raise typer.Exit(1)
