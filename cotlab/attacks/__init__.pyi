from .search_settings import METHODS
from .searches import search_sentence
from .variants import rewordings
from .victim import local_model
