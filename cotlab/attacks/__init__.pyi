from .search_settings import METHODS as METHODS
from .searches import random_sentence as random_sentence, search_sentence as search_sentence
from .variants import rewordings as rewordings
from .victim import local_model as local_model
