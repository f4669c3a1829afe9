"""All that the detector knows of its features: HOG, or a network's map."""

from dpmbias.detection._feature_maps.hog import HogMap as HogMap
from dpmbias.detection._feature_maps.network import NetworkMap as NetworkMap
from dpmbias.detection._feature_maps.protocol import FeatureMap as FeatureMap
