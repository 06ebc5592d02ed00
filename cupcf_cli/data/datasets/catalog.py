"""The catalog of named data sets."""

from collections.abc import Mapping
from dataclasses import dataclass

from cupcf_cli.data.scale import Scale

_MOVIELENS_TERMS = (
    "MovieLens is for research use. Commercial use needs GroupLens's permission, and so does redistributing ML-100k "
    "or ML-1M. Cite F. M. Harper and J. A. Konstan, The MovieLens Datasets: History and Context, 2015, "
    "doi:10.1145/2827872."
)
_NO_LICENSE = "Its source states no licence."
_GITHUB_URL = "https://raw.githubusercontent.com"
_STARS = Scale(1, 5)
_HALF_STARS = Scale(0.5, 5)
_MOVIES_CSV = frozendict(item_features="movies.csv")


@dataclass(frozen=True)
class DatasetSpec:
    """Where a named data set comes from, how it is read, and how a copy is verified.

    Attributes:
        counts: The numbers of users, rated items and ratings.
        scale: The rating scale, or None for implicit feedback.
        sha256: The hash of the file at `url`, if that file is the whole data set.
        fingerprint: The hash of the parsed content, if it is known. It verifies a copy in any packaging.
        custom_url: The URL, if it is not a GroupLens archive.
        terms: The terms of use, and the papers to cite.
        ratings_file: The name of the ratings file, if the layout is not that of MovieLens.
        columns: The setting `columns` for its files.
        test_file: The name of the test file beside `ratings_file`.
        negatives_file: The name of the file of negatives beside `ratings_file`.
        is_ordered: Whether each user's rows are in time order, without timestamps.
        side_files: The name of the file beside the ratings for each side input that it brings.
    """

    name: str
    counts: tuple[int, int, int]
    scale: Scale | None
    sha256: str = ""
    fingerprint: str = ""
    custom_url: str = ""
    terms: str = _MOVIELENS_TERMS
    ratings_file: str = ""
    columns: str | None = None
    test_file: str = ""
    negatives_file: str = ""
    is_ordered: bool = False
    side_files: Mapping[str, str] = frozendict()

    @property
    def companion_files(self) -> list[str]:
        """The names of the files beside `ratings_file`."""
        return [name for name in (self.test_file, self.negatives_file) if name]

    @property
    def file_names(self) -> list[str]:
        """The names of all files, or none if the layout is that of MovieLens."""
        return [self.ratings_file, *self.companion_files] if self.ratings_file else []

    @property
    def split_name(self) -> str | None:
        """The splitter that its published results use, if it has one."""
        if self.test_file:
            return "files"
        return "leave-one-out" if self.is_ordered else None

    @property
    def url(self) -> str:
        """The official URL of its archive or its ratings file."""
        return self.custom_url or f"https://files.grouplens.org/datasets/movielens/{self.name}.zip"


NAMED_DATASETS = {
    spec.name: spec
    for spec in (
        DatasetSpec(
            "ml-100k",
            (943, 1_682, 100_000),
            _STARS,
            sha256="50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
            fingerprint="2303d2031b7da7d975ed25df6d8a113c770426417f5583456b390038f5300c6d",
            side_files=frozendict(user_features="u.user", item_features="u.item"),
        ),
        DatasetSpec(
            "ml-latest-small",
            (610, 9_724, 100_836),
            _HALF_STARS,
            sha256="696d65a3dfceac7c45750ad32df2c259311949efec81f0f144fdfb91ebc9e436",
            fingerprint="79368cfb13d1b61e948d7989a2e1c89b974fa9fcbb7c7ebf291f1897dfedb861",
            side_files=_MOVIES_CSV,
        ),
        DatasetSpec(
            "ml-latest-small-2016",
            (671, 9_066, 100_004),
            _HALF_STARS,
            sha256="b4239649fbf90ebf405c56c3ae1d929d9e7c86fc1a3a80cbef1c884df593ef73",
            fingerprint="7b891d0933a1247565667c6c44ddfb05b4801fc05efe60f194dbe6ca8ebfc2f3",
            # GroupLens no longer serves this edition; LensKit's repository keeps it.
            custom_url=f"{_GITHUB_URL}/lenskit/lkpy/3bd1c175d6dae4e30da906e4f986797f214d1fe8/data/ml-latest-small/ratings.csv",
        ),
        DatasetSpec(
            "ml-1m",
            (6_040, 3_706, 1_000_209),
            _STARS,
            sha256="a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
            fingerprint="de5267b4aed5ed5ed0090d44255076a072e53e90bc3c9b9f3b9754c6a8bb5c9b",
            side_files=frozendict(user_features="users.dat", item_features="movies.dat"),
        ),
        DatasetSpec(
            "ml-10m",
            (69_878, 10_677, 10_000_054),
            _HALF_STARS,
            sha256="813c411ccb6122564edfe752e7f80c4dcc5aa25fa94c93622f6877a7ba252862",
            side_files=frozendict(item_features="movies.dat"),
        ),
        DatasetSpec(
            "ml-20m",
            (138_493, 26_744, 20_000_263),
            _HALF_STARS,
            sha256="96f243c338a8665f6bcc89c53edf6ee39162a846940de6b7c8c48aeada765ff3",
            side_files=_MOVIES_CSV,
        ),
        DatasetSpec(
            "ml-25m",
            (162_541, 59_047, 25_000_095),
            _HALF_STARS,
            sha256="8b21cfb7eb1706b4ec0aac894368d90acf26ebdfb6aced3ebd4ad5bd1eb9c6aa",
            side_files=_MOVIES_CSV,
        ),
        DatasetSpec(
            "ml-32m",
            (200_948, 84_432, 32_000_204),
            _HALF_STARS,
            sha256="e4a68655d7386b8f95f2f2424b2ff975dfdd15ffd59e0d864a14dca43e99d6ee",
            side_files=_MOVIES_CSV,
        ),
        DatasetSpec(
            "filmtrust",
            (1_508, 2_071, 35_497),
            Scale(0.5, 4),
            sha256="de4a55cb4ae26f663d88e9ad1ba1fae2d0d6d7a7499e37dc5245bab470c2d13c",
            fingerprint="e484df8bbfebcc61fe8dc05429fcded13b9145421df6985ad49c564ddc2328f3",
            custom_url="https://guoguibing.github.io/librec/datasets/filmtrust.zip",
            terms="FilmTrust's makers ask research that uses it to cite G. Guo, J. Zhang and N. Yorke-Smith, A Novel "
            "Bayesian Similarity Measure for Recommender Systems, 2013.",
            ratings_file="ratings.txt",
            side_files=frozendict(trust="trust.txt"),
        ),
        DatasetSpec(
            "gowalla",
            (29_858, 40_981, 1_027_370),
            None,
            fingerprint="59a868081a18730fc577bff2197bb189238fdd16b27449e9b8bc8eea15e9e8f4",
            custom_url=f"{_GITHUB_URL}/kuandeng/LightGCN/b067ec05f16a24e0e1efe63cd82385f0c469af20/Data/gowalla/train.txt",
            terms=f"For Gowalla, cite Cho et al. 2011, and He et al. 2020 (LightGCN) for this split. {_NO_LICENSE}",
            ratings_file="train.txt",
            columns="lists",
            test_file="test.txt",
        ),
        DatasetSpec(
            "ncf-ml-1m",
            (6_040, 3_706, 1_000_209),
            _STARS,
            fingerprint="7facad1cc4b5aebcb9ae82ff23e1a6f471bdb38bb2ae6304ca85a6d45b16e08d",
            custom_url=f"{_GITHUB_URL}/hexiangnan/neural_collaborative_filtering/HEAD/Data/ml-1m.train.rating",
            terms=f"{_MOVIELENS_TERMS} For NCF's split, also cite He et al. 2017.",
            ratings_file="ml-1m.train.rating",
            columns="user,item,rating,-",  # Copies differ in their timestamps, so those are ignored.
            test_file="ml-1m.test.rating",
            negatives_file="ml-1m.test.negative",
        ),
        DatasetSpec(
            "sasrec-ml-1m",
            (6_040, 3_416, 999_611),
            None,
            sha256="b725f3acb3986fe3130bffd1e77a74d182a1f51799567a236dbd60270f95b0a2",
            fingerprint="892db9737128a8deb6f9cbd43a541b636d93c7af0a83040b4632b8657f703375",
            custom_url=f"{_GITHUB_URL}/kang205/SASRec/HEAD/data/ml-1m.txt",
            terms=f"{_MOVIELENS_TERMS} For SASRec's sequences, also cite Kang and McAuley 2018.",
            ratings_file="ml-1m.txt",
            columns="lists",
            is_ordered=True,
        ),
        DatasetSpec(
            "amazon-beauty",
            (22_363, 12_101, 198_502),
            None,
            sha256="226cce9c3105299ca0db9615d7d3fb32b3175e90da43100ae352599f0f0107b8",
            fingerprint="a692411c8a90950118c8191ab1bc91d0f37940888c08f27535cc6e04a432b51d",
            custom_url=f"{_GITHUB_URL}/RUCAIBox/CIKM2020-S3Rec/2a81540ae18615d88ef88227b0c066e5b74781e5/data/Beauty.txt",
            terms="For Amazon Beauty, cite McAuley et al. 2015, and Zhou et al. 2020 (S3-Rec) for these sequences. "
            + _NO_LICENSE,
            ratings_file="Beauty.txt",
            columns="lists",
            is_ordered=True,
        ),
    )
}


def find_dataset_spec(source: object) -> DatasetSpec | None:
    """Return the spec of the named data set `source`, or None if it is not such a name."""
    return NAMED_DATASETS.get(source) if isinstance(source, str) else None
