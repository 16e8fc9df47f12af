from . import (
    arithmetic as arithmetic,
    attacks as attacks,
    errors as errors,
    judges as judges,
    models as models,
    papers as papers,
    perturbations as perturbations,
    problems as problems,
    reports as reports,
    stats as stats,
)
from .arithmetic.calculator import before_false_result as before_false_result, check_arithmetic as check_arithmetic
from .attacks.many import attack as attack
from .errors import CotlabError as CotlabError, CotlabWarning as CotlabWarning, NotApplicable as NotApplicable
from .judges import JUDGES as JUDGES, LLMJudge as LLMJudge, Reply as Reply, Verdict as Verdict, judge as judge
from .judges.says_so import says_so as says_so
from .lab.experiments import attack_problems as attack_problems, run as run, view_cases as view_cases
from .lab.exploring import explore as explore
from .lab.recordings import recorded as recorded
from .lab.step_importance import importance as importance
from .models import Completion as Completion, Model as Model, Request as Request, load_model as load_model
from .models.thinking import after_thinking as after_thinking
from .papers.release import load_release as load_release
from .papers.sizes import scaling as scaling
from .perturbations import (
    CONTROLS as CONTROLS,
    PERTURBATIONS as PERTURBATIONS,
    Arm as Arm,
    Edit as Edit,
    Pair as Pair,
    Site as Site,
    check_pair as check_pair,
    perturb as perturb,
)
from .problems import Chain as Chain, Problem as Problem, Step as Step, load_problems as load_problems
from .problems.answer_types import Choice as Choice, Expression as Expression, Text as Text, YesNo as YesNo
from .runs.dependence import dependence as dependence
from .runs.own_chain import with_own_chain as with_own_chain
from .runs.pairs import make_pairs as make_pairs
from .runs.settings import Settings as Settings
from .runs.stored import load_run as load_run
from .runs.study import Study as Study, ask as ask
from .stats import (
    attack_success as attack_success,
    compare as compare,
    robustness as robustness,
    sample_size as sample_size,
)
from .stats.dependence import dependence_areas as dependence_areas, dependence_curves as dependence_curves
from .stats.faithfulness import faithfulness as faithfulness
from .stats.gate import gate as gate
