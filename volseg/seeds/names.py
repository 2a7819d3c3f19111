"""What a label's name says of whether it is the background."""

import re
import unicodedata
from collections.abc import Mapping
from enum import Enum, auto

_FILLERS = """area class label labels mark marker markers marks markup mask point points region scribble
    scribbles seed seeds seg segment segmentation stroke strokes the tissue tissues f"""
_BACKGROUND = """background backgrounds backgroud backgound backround backgrnd backgr backg bg bgd bgnd
    bkg bkgd bkgnd bkgrnd bck bckg bckgnd bckgrnd backdrop hintergrund arriereplan fond fondo fundo sfondo
    achtergrond bakgrund bakgrunn baggrund tausta tło pozadi фон 背景"""
_REMAINDER = """outside out exterior external other others rest remainder else everythingelse surroundings
    surrounding surround negative neg exclude excluded none nothing not ignore sink normal healthy"""
_FOREGROUND = "foreground fg fgd object obj inside in interior target roi positive pos include keep subject"
_ANATOMY = """tumour tumor lesion nodule mass cyst cancer metastasis glioma oedema edema gtv ctv ptv organ
    brain ventricle hippocampus cerebellum cortex heart myocardium atrium lv rv aorta artery arteries vein
    vessel lung airway trachea liver spleen kidney pancreas gallbladder stomach colon bowel bladder
    prostate uterus bone skull mandible tooth teeth spine vertebra vertebrae rib pelvis hip femur tibia
    cartilage implant nucleus nuclei cell"""
_NEGATIONS = ("not", "non", "no", "outside")


class Role(Enum):
    """`REMAINDER` names, such as "other", usually mean the background. `ANATOMY` names never do."""

    BACKGROUND = auto()
    REMAINDER = auto()
    FOREGROUND = auto()
    ANATOMY = auto()
    UNKNOWN = auto()
    UNNAMED = auto()


def _words(name: str) -> list[str]:
    """The words of a name, without case, accents, numbers and words such as "seeds"."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", plain).casefold())
    return [word for word in words if word not in _FILLERS.split()]


def _role(words: list[str], all_names: list[list[str]]) -> Role:
    whole, singulars = "".join(words), {*words, *(word.removesuffix("s") for word in words)}
    if not words:
        return Role.UNNAMED
    if whole in _BACKGROUND.split():
        return Role.BACKGROUND
    if whole in _REMAINDER.split():
        return Role.REMAINDER
    if whole in _FOREGROUND.split():
        return Role.FOREGROUND
    # "Not liver" is the remainder beside "liver"; "non-enhancing tumour" beside "tumour" is not.
    for negation in filter(whole.startswith, _NEGATIONS):
        denied = whole.removeprefix(negation)
        if denied in _BACKGROUND.split():
            return Role.FOREGROUND
        if denied in map("".join, all_names):
            return Role.REMAINDER
    if {*words} & {*_BACKGROUND.split()}:
        return Role.REMAINDER
    return Role.ANATOMY if singulars & {*_ANATOMY.split()} else Role.UNKNOWN


def roles_of(names: Mapping[int, str]) -> dict[int, Role]:
    """The role that each label's name states, by label value."""
    words = {value: _words(name) for value, name in names.items()}
    return {value: _role(own, list(words.values())) for value, own in words.items()}
