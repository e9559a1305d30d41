"""`jgalign export`."""

import argparse

from jgalign.cli.console import DONE, conclude
from jgalign.io.mapping import check_export_name, export_mapping, read_mapping
from jgalign.io.output import new_files
from jgalign.mapping import Mapping


def run(options: argparse.Namespace) -> int:
    """Write the map into one side's raw space as plain arrays."""
    check_export_name(options.out)
    mapping = read_mapping(options.mapping)
    if options.into == "source":
        mapping = Mapping(mapping.target, mapping.source)
    with new_files([options.out], [options.mapping], overwrite=options.overwrite) as path:
        export_mapping(path, mapping)
    inputs, outputs = (len(side.centre) for side in mapping)
    sentence = f"Wrote the map from {inputs} to {outputs} dimensions to {options.out}."
    conclude(options, sentence, {"input_dimension": inputs, "output_dimension": outputs})
    return DONE
