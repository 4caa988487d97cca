# SPDX-License-Identifier: GPL-2.0-only
"""patches/series.toml: the features, the series, and how far each release was tested."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from nostall import resources, toml
from nostall.errors import NostallError
from nostall.kernel.patchset import Patch, read_patches, typed_text

if TYPE_CHECKING:
    from nostall.resources import Traversable

# From the least to the most. Each includes those before it.
LEVELS = ("applied", "compiled", "booted")


@dataclass(frozen=True)
class Feature:
    title: str
    source: str
    words: list[str]
    setting: str
    namesake: str


@dataclass(frozen=True)
class Series:
    features: list[str]
    # Where its source is, if not in the host's own suites.
    suite: str | None = None


@dataclass(frozen=True)
class Release:
    origin: str
    levels: Mapping[str, str]


@dataclass(frozen=True)
class Manifest:
    features: Mapping[str, Feature]
    series: Mapping[str, Series]
    releases: Mapping[str, Release]

    def series_named(self, name: str) -> Series:
        if name not in self.series:
            raise NostallError(f"no patches for kernel {name!r}: choose {' or '.join(self.series)}")
        return self.series[name]

    def level(self, release: str, feature: str) -> str | None:
        return self.releases[release].levels.get(feature) if release in self.releases else None

    def booted(self, feature: str) -> list[str]:
        return [release for release in self.releases if self.level(release, feature) == "booted"]


def folder() -> Traversable:
    return resources.shipped() / "patches"


def load() -> Manifest:
    file = folder() / "series.toml"
    return _parse(typed_text(file), str(file))


@functools.cache
def _parse(text: str, file: str) -> Manifest:
    try:
        table = toml.loads(text)
    except toml.TOMLDecodeError as error:
        raise NostallError(f"{file} is not TOML: {error}") from None
    features = {name: Feature(**entry) for name, entry in table["features"].items()}
    releases = {
        name: Release(entry.pop("from"), entry) for name, entry in table["releases"].items()
    }
    for name, release in releases.items():
        for feature, level in release.levels.items():
            if feature not in features or level not in LEVELS:
                raise NostallError(
                    f"{file} has {feature} = {level!r} for {name}: "
                    f"set {' or '.join(features)} to {' or '.join(LEVELS)}"
                )
    series = {name: Series(**entry) for name, entry in table["series"].items()}
    return Manifest(features, series, releases)


def patches_of(feature: str) -> list[Patch]:
    """A zip is slow to read, and unlike a clone's files it is not edited meanwhile."""
    return _read_patches(feature) if isinstance(folder(), Path) else list(_read_once(feature))


def _read_patches(feature: str) -> list[Patch]:
    return read_patches(feature, folder() / load().features[feature].source)


_read_once = functools.cache(_read_patches)


def digest(feature: str) -> str:
    """It changes with what the feature's patches do to a tree."""
    edits = [(sorted(patch.files.items()), patch.hooks) for patch in patches_of(feature)]
    return hashlib.sha256(ascii(edits).encode()).hexdigest()


def patches_of_series(series: str) -> list[Patch]:
    return [patch for name in load().series_named(series).features for patch in patches_of(name)]
