from ._dataset import Dataset as Dataset
from ._images.decode import read_image as read_image
from ._reading.load import load_dataset as load_dataset
from ._sample import Sample as Sample
from ._writing.dataset import write_dataset as write_dataset
