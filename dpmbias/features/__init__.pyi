from ._cache import (
    CacheUsage as CacheUsage,
    cache_usage as cache_usage,
    clear_cache as clear_cache,
    digest as digest,
    remembered as remembered,
)
from ._hog.hog import (
    FEATURES as FEATURES,
    hog as hog,
    hog_of_planes as hog_of_planes,
    mirror_hog as mirror_hog,
)
from ._hog.planes import PlanarImage as PlanarImage
from ._hog.pyramid import (
    MAX_INTERVAL as MAX_INTERVAL,
    Layout as Layout,
    Pyramid as Pyramid,
    build_pyramid as build_pyramid,
    hog_pyramid as hog_pyramid,
    layout as layout,
)
from ._networks.timm_models import (
    TIMM_PREFIX as TIMM_PREFIX,
    TimmNetwork as TimmNetwork,
    load_timm as load_timm,
    pooled_activations as pooled_activations,
)
from ._scoring.byte_windows import (
    BYTE_SCALE as BYTE_SCALE,
    MIRRORED as MIRRORED,
    START as START,
    compact as compact,
    cut_from_pyramid as cut_from_pyramid,
    cut_windows as cut_windows,
    score_windows as score_windows,
)
from ._scoring.filter_bank import FilterBank as FilterBank, Hits as Hits
from ._sift.bag_of_words import (
    DESCRIPTOR_LENGTH as DESCRIPTOR_LENGTH,
    BagOfWords as BagOfWords,
    SiftSettings as SiftSettings,
    sample_descriptors as sample_descriptors,
)
from ._sift.dense_sift import DenseSift as DenseSift, dense_sift as dense_sift
from ._sift.llc import Codes as Codes, llc_codes as llc_codes
from ._sift.pooling import (
    pool_pyramid as pool_pyramid,
    split_levels as split_levels,
    unit_length as unit_length,
)
from ._sift.vocabulary import learn_vocabulary as learn_vocabulary
from ._simd import vector_path as vector_path, vector_paths as vector_paths
