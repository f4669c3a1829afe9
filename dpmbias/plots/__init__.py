"""Models and results as Matplotlib figures."""

import lazy_loader

__all__ = [
    "draw_detections",
    "draw_heatmaps",
    "draw_hog",
    "plot_contact_sheet",
    "plot_pyramid_weights",
    "plot_templates",
    "save_figure",
    "save_study_figures",
    "study_figures",
]
__getattr__, __dir__ = lazy_loader.attach_stub(__name__, __file__)[0], __all__.copy
