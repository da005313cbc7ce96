"""The public data sets, each declared as the files that it comes in."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from hashrec_spark.errors import ConfigError, DataError
from hashrec_spark.io.input.settings import Format


@dataclass(frozen=True)
class Sheet:
    """One published file."""

    file: str
    columns: str
    """Its columns in order, as far as they are needed; ``_`` is one that is not."""
    format: Format

    @property
    def positions(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.columns.split(), 1) if name != "_"}


@dataclass(frozen=True)
class Edition:
    name: str
    item: str
    """What its items are. ``--sources`` and ``--target`` may call them this or ``item``."""
    ratings: Sheet
    counts: bool = False
    links: Sheet | None = None
    mutual: bool = False
    tags: Sheet | None = None
    genres: Sheet | None = None
    names: Mapping[str, Sheet] = field(default_factory=dict)
    needs: str | None = None
    """A file that tells it from the next edition, whose ratings file has the same name."""

    @property
    def files(self) -> set[str]:
        sheets = self.ratings, self.links, self.tags, self.genres, *self.names.values()
        return {sheet.file for sheet in sheets if sheet}


def _format(separator: str, header: bool = False, encoding: str = "utf-8") -> Format:
    return Format(separator=separator, header=header, encoding=encoding, quoted=separator == ",")


_SPACES, _TABS, _COLONS = _format(" "), _format("\t"), _format("::")
_CSV, _HETREC = _format(",", header=True), _format("\t", header=True)
_HETREC_LATIN = _format("\t", header=True, encoding="iso-8859-1")
_RATED, _TIMED = "user item rating", "user item rating timestamp"
_TAGGED, _FRIENDS = "user item tag timestamp", "truster trustee"
_TAG_NAMES = Sheet("tags.dat", "tag name", _HETREC_LATIN)
_PLAYS_1K = "userid-timestamp-artid-artname-traid-traname.tsv"
_FLAGS_100K = (
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy "
    "Film-Noir Horror Musical Mystery Romance Sci-Fi Thriller War Western"
)
_FILMS_100K = Sheet("u.item", "item name", _format("|", encoding="iso-8859-1"))
_FILMS_1M = Sheet("movies.dat", "item name genre", _format("::", encoding="iso-8859-1"))
_FILMS_10M = replace(_FILMS_1M, format=_COLONS)
_FILMS_CSV = Sheet("movies.csv", "item name genre", _CSV)


def _douban(edition: str, item: str, ratings: str, links: str, given: Format) -> Edition:
    sheets = Sheet(ratings, _RATED, given), Sheet(links, _FRIENDS, given)
    return Edition(f"douban-{edition}", item, sheets[0], links=sheets[1], mutual=True)


EDITIONS = (
    Edition(
        "epinions",
        "item",
        Sheet("ratings_data.txt", _RATED, _SPACES),
        links=Sheet("trust_data.txt", "truster trustee weight", _SPACES),
    ),
    _douban("cuhk", "movie", "uir.index", "social.index", _SPACES),
    _douban("book", "book", "user_book.dat", "user_user.dat", _TABS),
    _douban("movie", "movie", "user_movie.dat", "user_user.dat", _TABS),
    Edition(
        "lastfm-2k",
        "artist",
        Sheet("user_artists.dat", _RATED, _HETREC),
        counts=True,
        links=Sheet("user_friends.dat", _FRIENDS, _HETREC),
        mutual=True,
        tags=Sheet("user_taggedartists-timestamps.dat", _TAGGED, _HETREC),
        names={"item": Sheet("artists.dat", "item name", _HETREC), "tag": _TAG_NAMES},
    ),
    # Many plays lack the artist's MusicBrainz id, so the artist's name is the id.
    Edition("lastfm-1k", "artist", Sheet(_PLAYS_1K, "user timestamp _ item", _TABS), counts=True),
    Edition(
        "movielens-100k",
        "movie",
        Sheet("u.data", _TIMED, _TABS),
        genres=replace(_FILMS_100K, columns=f"item _ _ _ _ {_FLAGS_100K}"),
        names={"item": _FILMS_100K},
    ),
    Edition(
        "movielens-10m",
        "movie",
        Sheet("ratings.dat", _TIMED, _COLONS),
        tags=Sheet("tags.dat", _TAGGED, _COLONS),
        genres=_FILMS_10M,
        names={"item": _FILMS_10M},
        needs="tags.dat",
    ),
    Edition(
        "movielens-1m",
        "movie",
        Sheet("ratings.dat", _TIMED, _COLONS),
        genres=_FILMS_1M,
        names={"item": _FILMS_1M},
    ),
    Edition(
        "movielens-csv",
        "movie",
        Sheet("ratings.csv", _TIMED, _CSV),
        tags=Sheet("tags.csv", _TAGGED, _CSV),
        genres=_FILMS_CSV,
        names={"item": _FILMS_CSV},
    ),
    Edition(
        "movielens-2k",
        "movie",
        Sheet("user_ratedmovies-timestamps.dat", _TIMED, _HETREC),
        tags=Sheet("user_taggedmovies-timestamps.dat", _TAGGED, _HETREC),
        genres=Sheet("movie_genres.dat", "item genre", _HETREC_LATIN),
        names={"item": Sheet("movies.dat", "item name", _HETREC_LATIN), "tag": _TAG_NAMES},
    ),
)
_CSV_EDITIONS = ("20m", "25m", "32m", "latest", "latest-small")


def editions_of(dataset: str) -> list[Edition]:
    name = dataset.lower().replace("last.fm", "lastfm")
    if name.removeprefix("movielens-") in _CSV_EDITIONS:
        name = "movielens-csv"
    if found := [e for e in EDITIONS if name in (e.name, e.name.partition("-")[0])]:
        return found
    families = dict.fromkeys(edition.name.partition("-")[0] for edition in EDITIONS)
    raise ConfigError(
        f"{dataset!r} is not a known data set. Choose from {', '.join(families)}, or name an "
        f"edition: {', '.join(e.name for e in EDITIONS if e.name not in families)}."
    )


def detect(dataset: str, files: Collection[str], where: str) -> Edition | None:
    """The edition that these file names belong to."""
    editions = editions_of(dataset)
    found: dict[str, Edition] = {}
    for edition in editions:
        own = [edition.ratings, *([edition.tags] if edition.tags and not edition.needs else [])]
        told = len(editions) == 1 or edition.needs is None or edition.needs in files
        if told and any(sheet.file in files for sheet in own):
            found.setdefault(edition.ratings.file, edition)
    if len(found) > 1:
        names = " and ".join(edition.name for edition in found.values())
        raise DataError(f"{where} holds {names}. Name one of them with --dataset.")
    return next(iter(found.values()), None)
