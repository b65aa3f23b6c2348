"""A recipe: everything about one run, read from YAML and overridden from the command line."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, get_args

from feint.config.cluster import ClusterConfig
from feint.config.data import DataConfig, is_webdataset
from feint.config.evaluation import EvalConfig
from feint.config.fields import INCIDENTAL, build, incidental, leaf_fields, nest
from feint.config.negatives import NegativesConfig
from feint.config.train import TrainConfig
from feint.errors import InputError, suggestion
from feint.files import shipped

MAX_RECIPE_BYTES = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """One run, from annotations to report."""

    out: Path = field(metadata=INCIDENTAL)
    """The run's folder."""
    data: DataConfig
    model: str
    """The model to start from: a model folder, a hub name or an official checkpoint file."""
    trust_model: bool = incidental(False)
    """Let a model folder import the custom encoder class that it names."""
    baseline: bool = incidental(True)
    """Also train without negatives, for the report, where a frozen and cached backbone makes that cheap."""
    negatives: NegativesConfig = field(default_factory=NegativesConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    eval: EvalConfig = field(default_factory=EvalConfig, metadata=INCIDENTAL)
    cluster: ClusterConfig = field(default_factory=ClusterConfig, metadata=INCIDENTAL)

    def __post_init__(self) -> None:
        source = self.data.annotations
        has_videos = (is_webdataset(source) or Path(source).is_dir()) if source else self.data.dataset
        for key in () if has_videos else ("annotations", "videos"):
            if getattr(self.data, key) is None:
                raise InputError(f"data.{key} is required. Set it in the recipe, or pass --data.{key} PATH.")
        for name in self.data.test_ids.keys() - self.data.test.keys():
            raise InputError(f"data.test_ids.{name} belongs to no set under data.test.")
        if "train" in self.data.test:
            raise InputError("data.test.train: metrics.json uses that name for training. Choose another.")

    @property
    def dataset(self) -> str:
        return self.data.dataset or str(self.out / "dataset")

    def plain(self) -> dict[str, Any]:
        """The recipe as mappings, lists, text and numbers."""
        return json.loads(json.dumps(asdict(self), default=str))

    def yaml(self) -> str:
        import yaml

        return yaml.safe_dump(self.plain(), sort_keys=False, allow_unicode=True)


def load_recipe(source: str | Path, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """Read a YAML file or a shipped recipe, and apply overrides such as `{"train.seed": "1"}`.

    Relative paths start at the file. In overrides and shipped recipes they start at the working folder.
    """
    names = {path.stem: path for path in sorted(shipped("configs").glob("*.yaml"))}
    if Path(source).is_file():
        values = _anchored(_read_yaml(Path(source)), Path(source).absolute().parent)
    elif str(source) in names:
        values = _read_yaml(names[str(source)])
    else:
        raise InputError(f"{source} is neither a file nor a shipped recipe. {suggestion(str(source), names)}")
    try:
        return build(Recipe, _anchored(nest(overrides or {}, values), Path.cwd()))
    except InputError as error:
        raise InputError(f"{source}: {error}") from error


def _read_yaml(path: Path) -> dict[str, Any]:
    """Values stay text, for each setting's type to read: YAML itself makes `007` seven and `no` false."""
    import yaml

    class Loader(yaml.BaseLoader):
        def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
            mapping, seen = super().construct_mapping(node, deep), set()
            for key, _ in node.value:
                if key.value in seen:
                    raise InputError(f"{path}, line {key.start_mark.line + 1}: {key.value} is set twice.")
                seen.add(key.value)
            return mapping

    if path.stat().st_size > MAX_RECIPE_BYTES:
        raise InputError(f"{path} is too large to be a recipe.")
    try:
        with path.open("rb") as file:
            values = yaml.load(file, Loader)
        if _expanded_size(values, {}) > MAX_RECIPE_BYTES:
            raise InputError(f"{path} is too large to be a recipe, once its aliases are written out.")
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply to be a recipe.") from error
    if not isinstance(values, dict):
        raise InputError(f"{path} is not a recipe: it must hold `key: value` lines.")
    return values


def _expanded_size(value: Any, known: dict[int, int]) -> int:
    """Characters and items, with what an alias stands for counted at each use but measured once."""
    if isinstance(value, str):
        return len(value)
    if id(value) not in known:
        items = [*value, *value.values()] if isinstance(value, dict) else value or ()
        known[id(value)] = sum(1 + _expanded_size(item, known) for item in items)
    return known[id(value)]


def _anchored(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Make every path absolute. A model's name is a path only if that exists."""

    def anchor(value: Any, only_existing: bool) -> Any:
        if isinstance(value, dict) and not only_existing:
            return {
                name: anchor(item, False) if isinstance(item, str) else item for name, item in value.items()
            }
        if not isinstance(value, str) or value in ("", "null", "~") or "://" in value:
            return value
        if only_existing and (wrapper := unwrapped(value)[0]):
            return wrapper + anchor(value.removeprefix(wrapper), True)
        path = folder / Path(value).expanduser()
        return value if only_existing and not path.exists() else str(path.resolve())

    for key, is_path in path_settings().items():
        *sections, name = key.split(".")
        level: Any = values
        for section in sections:
            level = level.get(section) if isinstance(level, dict) else None
        if isinstance(level, dict) and name in level:
            level[name] = anchor(level[name], only_existing=not is_path)
    return values


@cache
def path_settings() -> dict[str, bool]:
    """The keys that may name a file or folder, and whether they always do: a model may have a hub name."""
    found = {}
    for key, _, setting in leaf_fields(Recipe):
        kinds = (setting.type, *get_args(setting.type))
        is_path = Path in kinds or key == "data.dataset"
        if is_path or (str in kinds and key.endswith(("model", "teacher", "encoder"))):
            found[key] = is_path
    return found


def unwrapped(model: str) -> tuple[str, str]:
    """A model's prefixes, such as `flow:`, and the name or path that follows them."""
    prefixes = re.match(r"(flow:|internvideo:|open_clip:[^:]+:)*", model)
    assert prefixes
    return prefixes[0], model[prefixes.end() :]
