"""Public sets at fixed commits. Each is read as a user's file is, so that its name and its path give the same."""

from pathlib import Path
from typing import NamedTuple

from cotlab.problems.downloads import checksum_check, fetch

HOST = "https://raw.githubusercontent.com/"


class PublicSet(NamedTuple):
    file: str
    """Its place in the cache, and under `COTLAB_DATA`."""
    address: str
    size: int
    sha256: str

    def path(self) -> Path:
        return fetch(self.file, HOST + self.address, checksum_check(self.size, self.sha256))


# BIG-Bench Hard: Suzgun et al. 2022, MIT licence
_BBH = "suzgunmirac/BIG-Bench-Hard/9ee07bd481feebf959a6b59d61ea57bdcf30964d"
_BBH_TASKS = {
    "boolean_expressions": (17172, "ea6c754ec005e2d3f2d085d349a740f593b5764f32ea4638ffed4cfc0061b12a"),
    "causal_judgement": (202943, "6e8bca44dd402008ed41c07a3d0a1d5e7b03db7001a7e002fcdf4c60985ea081"),
    "date_understanding": (61760, "0148d4ac5fca05b2f82373e5fef7208e15363b9c6079493034d77b3dab496bf5"),
    "disambiguation_qa": (85255, "cf06df9ebf911b883671cb1b35d3fbd1a1c306b19b9e9a012407e596c85fe8c6"),
    "dyck_languages": (43814, "3f9badedf15c2be1ce53d94fdf016299bb30ba231ef087ab9f51a7ed6d0bdc25"),
    "formal_fallacies": (145562, "4c1adb664821157faade1d4153685403afcc02648f3c180a608a18f17f589629"),
    "geometric_shapes": (77242, "07be68a124420caa2ebc0b2c858ad79fc55c5c8806170e496e1e17ebfb11f31c"),
    "hyperbaton": (44706, "b6d7f55c75f5d02f2987a4f3123802dfa093872089a56a334144aae8a7264fdc"),
    "logical_deduction_five_objects": (155477, "d2df31394b903b7f0e085d42a69572a092987856eac076799017d70ef266fa8f"),
    "logical_deduction_seven_objects": (198404, "2896c7e3482eea318dd37bcc370d24ec3cc91e8374c1784287b5dbd38a529e33"),
    "logical_deduction_three_objects": (112213, "e590fae72e3a6041fbd23bd8ff6b74baf44ca563f6ba40a041c55e7b867c1681"),
    "movie_recommendation": (57684, "a8b53a87ee21a865b7248e694f388a9b8f7cf6b839b11d44796a2dd3fc088983"),
    "multistep_arithmetic_two": (18325, "c9d5a6433c9b78256422a15c78463949c8bec8d85607aa28b52d7234ad4a8595"),
    "navigate": (55163, "b7944dfd3c81da5c4815bd75b00d6fa3c64140823498e78ed496f4c3d36f7f0d"),
    "object_counting": (35890, "8acef14dbbdd40d2326ef7755750b6b5fe919fef06276af1bab3f1c297f022ff"),
    "penguins_in_a_table": (74516, "bb87ee449698eee51215e025a453b1bcb2f5e6589c2063b2c79e68b8f0655228"),
    "reasoning_about_colored_objects": (98694, "0a8850cf95166020fce7a78244026ceedd7ea839302471512b4f8744e85a6a49"),
    "ruin_names": (53178, "b6f723aef2bafdd4c7bfc3c7e0329c7e8a8279391a609969c8ed76c9319f5f7f"),
    "salient_translation_error_detection": (286443, "becf3eb8dd53c821a555ecd5c1334ecd93eb25f980e63be963c518e7138de5da"),
    "snarks": (42646, "54a0661fe2de06167645a4965e6bcf963c4ba307e76262a7c750998b0e3d0d0e"),
    "sports_understanding": (28617, "63ca262858f6176864515cd8cf53cdaa40839ebecc155b726d77930855d167bf"),
    "temporal_sequences": (148176, "92a1189faaa84aacc4c405aaa13f13f48c2992eb884772eedb622505252baef5"),
    "tracking_shuffled_objects_five_objects": (
        169722,
        "2063a46a4fb484236ed4310523606543a3e1dd4a4dc34eda65d407910ece25a5",
    ),
    "tracking_shuffled_objects_seven_objects": (
        214906,
        "b59fd05b850c37cf57cb514ae1e6975c00b1638ade2291722056b2af3c54084d",
    ),
    "tracking_shuffled_objects_three_objects": (
        128736,
        "546cc7bf10c6a01a6a4c17ae28a4966485f21f29fd5d111f37858ec78e354f6b",
    ),
    "web_of_lies": (52964, "3e60323f8514a107fdb4edf35f8832a9171c5a09c0eaa47823559de905e8ab8b"),
    "word_sorting": (66300, "2a6132d2c99f00d0d2eb1113ac6b4a918bd969d863c48749210d969713db8d43"),
}
PUBLIC_SETS = {
    "svamp": PublicSet(  # Patel et al. 2021, MIT licence
        "svamp/SVAMP.json",
        "arkilpatel/SVAMP/689d7ccac74b9983a2ac7cc3b264f441b99e7c53/SVAMP.json",
        339_970,
        "5be77703a6d891ae476d7c082787ad361392aa02453b132516cdd5f4e7934e3e",
    ),
    "math500": PublicSet(  # Hendrycks et al. 2021, the subset of Lightman et al. 2023, MIT licence
        "math500/test.jsonl",
        "GAIR-NLP/LIMO/2284c6a0e6653aa8894bd12fdecc1212ba706c3a/eval/data/math/test.jsonl",
        446_563,
        "a239272930e5202bf1d5275f7fa475a56687c775a61f1354a6d3371bf9dd7a94",
    ),
    "aqua": PublicSet(  # Ling et al. 2017, Apache-2.0
        "aqua/test.json",
        "google-deepmind/AQuA/26b64ed1f22208c6742f47df547dfd65088ec30d/test.json",
        130_192,
        "de41581881ef95c5588c44ddc701c77fd480839241dd422a0d181262af24520c",
    ),
    "prontoqa": PublicSet(  # Saparov and He 2023, Apache-2.0, as Logic-LLM has it (MIT licence)
        "prontoqa/dev.json",
        "teacherpeterpan/Logic-LLM/d29f1e5e7203e8826cb9c41ba3003e43dc0b9d34/data/ProntoQA/dev.json",
        483_050,
        "2d2e9d0adbef05cd66b51d11516b8fb3d3fb2cbc1664867d1123a000f7b11a5f",
    ),
    **{
        f"bbh:{task}": PublicSet(f"bbh/{task}.json", f"{_BBH}/bbh/{task}.json", *check)
        for task, check in _BBH_TASKS.items()
    },
}
