from . import arithmetic, attacks, errors, judges, models, papers, perturbations, problems, reports, stats
from .arithmetic.calculator import check_arithmetic
from .attacks.single import attack
from .errors import CotlabError, CotlabWarning, NotApplicable
from .judges import JUDGES, LLMJudge, Reply, Verdict, judge
from .judges.says_so import says_so
from .lab.experiments import attack_problems, run, view_cases
from .lab.recordings import recorded
from .lab.step_importance import importance
from .models import Completion, Model, Request, load_model
from .papers.release import load_release
from .papers.sizes import scaling
from .perturbations import CONTROLS, PERTURBATIONS, Arm, Edit, Pair, Site, check_pair, perturb
from .problems import Chain, Problem, Step, load_problems
from .problems.answer_types import Choice, Expression, Text, YesNo
from .runs.dependence import dependence
from .runs.own_chain import with_own_chain
from .runs.pairs import make_pairs
from .runs.settings import Settings
from .runs.stored import load_run
from .runs.study import Study, ask
from .stats import attack_success, compare, robustness, sample_size
from .stats.dependence import dependence_areas, dependence_curves
from .stats.gate import gate
