"""What the `data` commands say."""

from collections.abc import Iterator
from pathlib import Path

from reliability_suite.data.settings import DataSettings
from reliability_suite.dimensions import datasets
from reliability_suite.downloads.client import Address, amount
from reliability_suite.downloads.sources import Images, Source
from reliability_suite.fetching.missing import Shortfall
from reliability_suite.report.wording import counted

_PROBLEMS_SHOWN = 10
_UNTESTED = (
    "No address has been tested against its real host. Those with a checksum name a commit whose files we "
    'have hashed; a size with "about" is an estimate.'
)


def listing(found: Shortfall, data: DataSettings, names: list[str]) -> Iterator[str]:
    for name in names:
        dataset = datasets()[name]
        yield f"{name}: {dataset.purpose}"
        yield f"  State    {_state(name, found, getattr(data, name))}"
        yield f"  Licence  {dataset.licence}"
        for index, source in enumerate(dataset.sources):
            yield f"  {'' if index else 'Parts':9}{source.title}, {_size(source)}"
        hosts = (_origin(address) for source in dataset.sources for address in source.addresses)
        yield f"  From     {'; '.join(dict.fromkeys(hosts))}"
        yield ""
    yield _UNTESTED


def wants(found: Shortfall, sources: list[Source], data: DataSettings) -> Iterator[str]:
    """These sources, under their datasets' folders and licences."""
    for name in dict.fromkeys(source.dataset for source in sources):
        folder = data.folder(name)
        yield f"{name}, in {folder}"
        yield f"  Licence: {datasets()[name].licence}"
        for source in (part for part in sources if part.dataset == name):
            yield f"  {_want(source, found, folder)}"


def problems(found: Shortfall) -> Iterator[str]:
    if found.unplaced:
        names = ", ".join(name for name in datasets() if name in found.unplaced)
        yield f"No folder is named for {names}: pass --data=DIR, or set [data] in reliability.toml"
    yield from found.problems[:_PROBLEMS_SHOWN]
    if (more := len(found.problems) - _PROBLEMS_SHOWN) > 0:
        yield f"... and {counted(more, 'more problem')}"


def _want(source: Source, found: Shortfall, folder: Path) -> str:
    if source not in found.lacking:
        line = f"{source.title}, not checked until the rest is there: {_size(source)}"
    elif isinstance(source, Images):
        count = len(found.lacking[source])
        line = f"{counted(count, 'image')}{' or more' if source in found.unchecked else ''}: "
        line += f"about {amount(count * source.each)}{_whole(source)}"
    else:
        line = f"{source.title}: {_size(source)}"
    if at_hand := source.at_hand(folder):
        return f"{line}; from {at_hand[0].name}, which is there"
    return f"{line}; {advice}" if (advice := source.by_hand(folder)) else line


def _size(source: Source) -> str:
    if isinstance(source, Images):
        return f"about {amount(source.each)} for each that is needed{_whole(source)}"
    address = source.addresses[0]
    return amount(address.size) if address.sha256 else f"about {amount(address.size)}"


def _whole(source: Images) -> str:
    if source.served:
        return ""
    whole = amount(sum(address.size for address in source.addresses))
    if source.addresses[0].by_hand:
        return f", out of about {whole}"
    return f", or all {whole} if the server sends no ranges"


def _origin(address: Address) -> str:
    if address.by_hand:
        return f"{address.url} (by hand)"
    return f"{address.url.split('/')[2]} (untested, {'with' if address.sha256 else 'no'} checksum)"


def _state(name: str, found: Shortfall, folder: Path | None) -> str:
    if name not in found.used:
        return f"not needed; it is used if {datasets()[name].used_if}"
    if folder is None:
        return "needed, and no folder is named"
    if any(source.dataset == name for source in found.lacking):
        return f"missing from {folder}, wholly or in part"
    if any(str(folder) in problem for problem in found.problems):
        return f"faulty in {folder}; `data check` says how"
    if any(source.dataset == name for source in found.unchecked):
        return f"not checked in {folder}, since files that it goes with are missing or faulty"
    return f"present in {folder}"
