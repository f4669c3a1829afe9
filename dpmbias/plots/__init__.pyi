from ._contact_sheet import plot_contact_sheet as plot_contact_sheet
from ._hog import draw_hog as draw_hog
from ._overlay import AMBER as AMBER, Colour as Colour, SKY as SKY, draw_boxes as draw_boxes
from ._overlay import draw_detections as draw_detections, draw_heatmaps as draw_heatmaps
from ._pyramid_weights import plot_pyramid_weights as plot_pyramid_weights
from ._studies.figures import save_study_figures as save_study_figures
from ._studies.figures import study_figures as study_figures
from ._style import check_figure_path as check_figure_path, render_figure as render_figure
from ._style import PaperFigure as PaperFigure, save_figure as save_figure
from ._templates import plot_templates as plot_templates
