"""The columns, types and container that a user's model was fitted on."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, cast

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.typing import IntoDataFrame
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer

from driftsplit._extras import require
from driftsplit._models import libraries
from driftsplit._tables.factorize import is_missing
from driftsplit._tables.kinds import NESTED
from driftsplit._tables.levels import Levels
from driftsplit._tables.numbers import read_numbers
from driftsplit._tables.schema import IGNORED, Schema
from driftsplit._tables.table import STORED_NUMBERS, ArrayTable, FrameTable, PandasTable, Table
from driftsplit._tables.values import level_name
from driftsplit._typing import Model, TableLike

if TYPE_CHECKING:
    import pandas as pd


def reads_text(model: Model | None) -> bool:
    """Whether a model or transformer starts with a vectoriser, which takes one text a row."""
    return isinstance(libraries.first_step(model), CountVectorizer | HashingVectorizer)


def documents(X: TableLike) -> list[object]:
    """One text a row, and an empty one for a gap. A vectoriser would read a frame's header."""
    if not isinstance(X, list | tuple):
        column = np.asarray(X, dtype=object)
        if column.shape[1:] not in ((), (1,)):
            raise ValueError(
                f"A text vectoriser takes one column, and X has shape {column.shape}. Pass the "
                "column of text."
            )
        X = column.ravel().tolist()
    filled = ["" if is_missing(value) else value for value in cast("list[object]", X)]
    return [str(value) if isinstance(value, Real) else value for value in filled]


@dataclass
class ModelInputs:
    """Turns any batch into the table that the model knows.

    Attributes
    ----------
    reference_names, names : list
        The reference's columns, and those of them that the model takes, in its order. With none,
        a batch goes to the model as it is.
    is_named : bool
        Whether the reference's columns had names.
    container : {"pandas", "polars", "array", "flat", "text"} or None
        None leaves a batch in its own.
    dtypes : dict
        The pandas type of each column.
    levels : dict
        The values of each categorical column of a pandas frame, in their order.
    """

    reference_names: list[Hashable]
    names: list[Hashable]
    is_named: bool
    container: str | None = None
    dtypes: dict[Hashable, str] = field(default_factory=dict)
    levels: dict[Hashable, list[Hashable]] = field(default_factory=dict)
    refuses_new_levels: bool = False

    @classmethod
    def learn(
        cls, model: BaseEstimator, is_fitted: bool, schema: Schema, reference: TableLike
    ) -> ModelInputs:
        """From the model's own record of its columns, and otherwise from the reference."""
        table = Table.of(reference, one_column=True)
        if reads_text(model):
            return cls(schema.names, _text_column(schema, table), schema.is_named, "text")
        names = _columns_of_fitted(model, schema) if is_fitted else _columns_to_fit(model, schema)
        library = libraries.boosting_library(libraries.first_step(model))
        inputs = cls(schema.names, names, schema.is_named, refuses_new_levels=library == "xgboost")
        is_nameless = is_fitted and libraries.fitted_columns(model) is None
        has_text_names = all(isinstance(name, str) for name in names)
        if schema.is_flat and not (is_fitted and libraries.fitted_width(model)):
            inputs.container = "flat"
        elif not table.is_named or (
            is_nameless and has_text_names and libraries.fitted_width(model)
        ):
            inputs.container = "array"
        elif isinstance(table, PandasTable) or library:
            inputs.container = "pandas"
            frame = _as_pandas(table, names, names)
            inputs._learn_types(frame, schema, text_as_category=library in ("lightgbm", "xgboost"))
        elif isinstance(table, FrameTable) and table.frame.implementation.is_polars():
            inputs.container = "polars"
        return inputs

    def _learn_types(self, frame: pd.DataFrame, schema: Schema, text_as_category: bool) -> None:
        table = Table.of(frame)
        for name in self.names:
            column = frame[name]
            self.dtypes[name] = str(column.dtype)
            is_text = name in schema.categorical_names and table.storage[name] == "other"
            if is_text and text_as_category:
                column = column.astype("category")
                self.dtypes[name] = "category"
            if column.dtype == "category":
                self.dtypes[name] = "ordered" if column.cat.ordered else "category"
                self.levels[name] = column.cat.categories.tolist()
            elif is_text:
                self.levels[name] = table.factorize(name)[1]

    def __call__(self, X: TableLike) -> TableLike:
        if not self.names:
            return X
        table = Table.of(X, one_column=True)
        sources = self.names
        if table.is_named != self.is_named or table.is_flat:
            if len(table.names) != len(self.reference_names):
                width = len(self.reference_names)
                raise ValueError(
                    f"X has {len(table.names)} features, but the reference has {width}."
                )
            by_position = dict(zip(self.reference_names, table.names, strict=True))
            sources = [by_position[name] for name in self.names]
        present = set(table.names)
        missing = [name for name in sources if name not in present]
        if missing:
            raise ValueError(f"X is missing columns that the model needs: {missing}.")
        if self.container == "pandas":
            return self._with_known_types(_as_pandas(table, sources, self.names))
        chosen = table.native(sources)
        if self.container == "text":
            return documents(chosen)
        if self.container == "flat":
            return table.column(sources[0])
        if self.container == "array":
            return np.asarray(chosen)
        if self.container == "polars" and isinstance(table, ArrayTable):
            columns = {
                str(name): table.column(j) for name, j in zip(self.names, sources, strict=True)
            }
            return nw.from_dict(columns, backend="polars").to_native()
        if self.container == "polars":
            return nw.from_native(cast("IntoDataFrame", chosen)).to_polars()
        return chosen

    def _with_known_types(self, frame: pd.DataFrame) -> pd.DataFrame:
        found = dict(zip(self.names, frame.dtypes.tolist(), strict=True))
        differing = [name for name in self.names if not self._is_as_known(name, found[name])]
        if not differing:
            return frame
        frame = frame.copy(deep=False)
        table = Table.of(frame)
        for name in differing:
            dtype = self.dtypes[name]
            if name in self.levels:
                frame[name] = self._as_levels(table, name)
            elif dtype.lower().startswith(("int", "uint", "float", "double")):
                frame[name] = _as_numbers(table, name, dtype)
            elif dtype.startswith("datetime64"):
                frame[name] = require("pandas").to_datetime(frame[name])
            elif dtype.startswith("bool") and not frame[name].isna().any():
                truth_values = Levels(name, ["False", "True"]).read(table, name)[0]
                frame[name] = (truth_values == 1).astype(bool)
        return frame

    def _is_as_known(self, name: Hashable, dtype: pd.CategoricalDtype) -> bool:
        if dtype != "category":
            return str(dtype) == self.dtypes[name]
        kind = "ordered" if dtype.ordered else "category"
        return kind == self.dtypes[name] and dtype.categories.tolist() == self.levels[name]

    def _as_levels(self, table: Table, name: Hashable) -> pd.api.extensions.ExtensionArray:
        """The column in the reference's own spelling and type. New levels follow the known."""
        pandas = require("pandas")
        known = self.levels[name]
        codes, distinct = table.factorize(name)
        was_parsed = not all(isinstance(value, str) for value in known)
        positions = Levels(name, list(map(level_name, known)), was_parsed).codes_of(distinct)
        values = list(known)
        for i, value in enumerate(distinct):
            if positions[i] == len(known) and self.refuses_new_levels:
                positions[i] = -1
            elif positions[i] == len(known):
                positions[i] = len(values)
                values.append(value if was_parsed else level_name(value))
        is_ordered = self.dtypes[name] == "ordered"
        column = pandas.Categorical.from_codes(
            np.append(positions, [-1])[codes].astype(int), values
        )
        if is_ordered or self.dtypes[name] == "category":
            return column.as_ordered() if is_ordered else column
        return pandas.Series(column, index=cast("PandasTable", table).frame.index).astype(
            self.dtypes[name]
        )


def _as_pandas(table: Table, sources: list[Hashable], names: list[Hashable]) -> pd.DataFrame:
    chosen = table.native(sources)
    if isinstance(table, FrameTable):
        frame = nw.from_native(cast("IntoDataFrame", chosen)).to_pandas()
    elif isinstance(table, ArrayTable):
        frame = require("pandas").DataFrame(chosen)
    else:
        frame = chosen
    return frame if sources == names else frame.set_axis(names, axis=1)


def _as_numbers(table: Table, name: Hashable, dtype: str) -> pd.Series:
    """In the reference's type, unless that would cut off fractions, gaps or large values."""
    values = read_numbers(table, [name])[:, 0]
    column = require("pandas").Series(values, index=cast("PandasTable", table).frame.index)
    if "int" not in dtype.lower():
        return column.astype(dtype)
    limits = np.iinfo(dtype.lower().partition("[")[0])
    fits = (np.floor(values) == values) & (limits.min <= values) & (values <= limits.max)
    return column.astype(dtype) if fits.all() else column


def _text_column(schema: Schema, table: Table) -> list[Hashable]:
    texts = [name for name in schema.names if table.storage[name] not in (*STORED_NUMBERS, "date")]
    wanted = [name for name in texts if schema.skipped.get(name) != IGNORED] or texts
    if len(wanted) != 1:
        raise ValueError(
            f"The model takes one column of text, and X has these: {wanted}. Name the others in "
            "ignore_features."
        )
    return wanted


def _columns_to_fit(model: BaseEstimator, schema: Schema) -> list[Hashable]:
    """The tested columns, and any other that the model's steps name."""
    choices = list(libraries.column_choices(model))
    by_position = any(isinstance(choice, int | slice | np.integer | np.bool_) for choice in choices)
    if by_position or not schema.tested_names:
        return schema.names
    named = {choice for choice in choices if isinstance(choice, str)}
    usable = {name for name, why in schema.skipped.items() if why == NESTED}
    return [name for name in schema.names if name not in schema.skipped or name in named | usable]


def _columns_of_fitted(model: BaseEstimator, schema: Schema) -> list[Hashable]:
    own = libraries.fitted_columns(model)
    if own is not None and schema.is_named:
        # LightGBM writes a space in a name as an underscore.
        spelt: dict[Hashable, Hashable] = {
            str(name).replace(" ", "_"): name for name in schema.names
        }
        spelt |= {str(name): name for name in schema.names}
        missing = [name for name in own if name not in spelt]
        picks_its_columns = hasattr(libraries.first_step(model), "transformers")
        if missing and not picks_its_columns:
            raise ValueError(f"The model was fitted on columns that X lacks: {missing}.")
        return [spelt[name] for name in own if name in spelt]
    reasons = set(schema.skipped.values())
    tested = [name for name in schema.names if name not in schema.skipped]
    width = libraries.fitted_width(model)
    if width is None:
        return [name for name in schema.names if name not in schema.set_aside] or schema.names
    candidates = [tested, schema.names]
    for reason in sorted(reasons):
        candidates.append([n for n in schema.names if schema.skipped.get(n, reason) == reason])
        candidates.append([n for n in schema.names if schema.skipped.get(n) != reason])
    for names in candidates:
        if len(names) == width:
            return names
    raise ValueError(
        f"The model was fitted on {width} columns with no names, and X has {len(tested)} to test "
        f"among {len(schema.names)}. Pass its columns alone, or name others in ignore_features."
    )
