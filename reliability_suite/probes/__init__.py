"""What a dimension is made of: probes, their cases and items, and charts. A new one imports from here."""

from reliability_suite.gates import Limit, MetricSpec, invalid_rate
from reliability_suite.probes.base import Analysis, Cases, Measurement, Probe, ProbeSettings, Sample, Scorer
from reliability_suite.probes.charts import Bars, Chart
from reliability_suite.probes.dimension import Context, Dataset, Dimension
from reliability_suite.probes.items import Case, Item, Reply, Section, Table

__all__ = [
    "Analysis",
    "Bars",
    "Case",
    "Cases",
    "Chart",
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
    "invalid_rate",
]
