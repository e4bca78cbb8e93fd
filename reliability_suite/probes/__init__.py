"""What a dimension is made of: probes, their cases and items, and charts. A new one imports from here."""

from reliability_suite.common.hashing import hash_file
from reliability_suite.common.validation import ConfigPath
from reliability_suite.data.records import checked_rows
from reliability_suite.gates import Limit, MetricSpec, invalid_rate
from reliability_suite.probes.base import Analysis, Cases, Measurement, Probe, ProbeSettings, Sample, Scorer
from reliability_suite.probes.charts import Bars, Chart
from reliability_suite.probes.dimension import Context, Dataset, Dimension
from reliability_suite.probes.items import Case, Item, Reply, Section, Table
from reliability_suite.scoring.reply import own_turn

__all__ = [
    "Analysis",
    "Bars",
    "Case",
    "Cases",
    "Chart",
    "ConfigPath",
    "Context",
    "Dataset",
    "Dimension",
    "Item",
    "Limit",
    "Measurement",
    "MetricSpec",
    "Probe",
    "ProbeSettings",
    "Reply",
    "Sample",
    "Scorer",
    "Section",
    "Table",
    "checked_rows",
    "hash_file",
    "invalid_rate",
    "own_turn",
]
