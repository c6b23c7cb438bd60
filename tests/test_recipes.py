import pytest

from inerd_train.cli import app
from inerd_train.runtime.errors import InerdError
from inerd_train.runtime.files import copy_out, shipped
from inerd_train.runtime.settings import from_flags, to_flags
from inerd_train.study.planning import plan_study
from inerd_train.study.recipes import find_recipe, load_recipe, recipe_settings

# Each shipped recipe: the model of its first run, and how many runs it plans.
SHIPPED = {
    "paper": (None, 10),
    "biomedical": (None, 4),
    "paper-gpt2-xl": ("openai-community/gpt2-xl", 10),
    "paper-gpt2-xl-bio": ("openai-community/gpt2-xl", 1),
    "paper-biomedlm": ("stanford-crfm/BioMedLM", 4),
    "paper-redpajama-3b": ("togethercomputer/RedPajama-INCITE-Base-3B-v1", 10),
    "paper-falcon-7b": ("tiiuae/falcon-7b", 1),
    "paper-llama-7b": ("huggyllama/llama-7b", 19),
    "paper-llama-7b-bio": ("huggyllama/llama-7b", 1),
    "paper-llama-13b": ("huggyllama/llama-13b", 10),
    "paper-llama-2-7b": ("meta-llama/Llama-2-7b-hf", 10),
    "paper-study": ("openai-community/gpt2-xl", 56),
    "open-7b": ("Qwen/Qwen2.5-7B", 2),
    "ready": ("HuggingFaceTB/SmolLM2-135M", 1),
    "cpu-twin": ("distilbert/distilgpt2", 20),
    "qwen2.5-7b": ("Qwen/Qwen2.5-7B", 10),
    "qwen2.5-7b-full": ("Qwen/Qwen2.5-7B", 10),
    "qwen2.5-14b": ("Qwen/Qwen2.5-14B", 10),
    "qwen2.5-14b-full": ("Qwen/Qwen2.5-14B", 10),
}


def parsed(*arguments):
    return app.parse_args(arguments, exit_on_error=False)[1].arguments["settings"]


@pytest.fixture
def write(tmp_path):
    def write(text, name="mine"):
        path = tmp_path / f"{name}.yaml"
        path.write_bytes(text.encode())
        return str(path)

    return write


def test_every_shipped_recipe_is_listed_here():
    assert {path.stem for path in shipped("launch/recipes").iterdir()} == SHIPPED.keys()


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_recipe_plans_commands_that_parse(name):
    model, count = SHIPPED[name]
    study = plan_study(name, [] if model else ["--model=any"])
    runs = [parsed(*study.arguments(run)) for run in study.runs]
    assert (runs[0].model, len({run.output_dir for run in runs})) == (model or "any", count)
    if name.startswith("paper"):
        for run in runs:
            assert (run.order, run.type_list, getattr(run, "loss", "full")) == ("type-first", False, "full")


def test_paper_recipe_has_the_papers_hyperparameters_for_any_model():
    run = parsed("coarse-tune", "--recipe", "paper", "--model", "mine")
    assert (run.model, run.batch_size, run.learning_rate, run.weight_decay, run.epochs) == ("mine", 16, 1e-5, 0.01, 15)
    assert (run.lora, run.lora_rank, run.lora_alpha, run.lora_dropout) == (None, 8, 32, 0.1)
    assert run.validation_decoding == "free"
    assert parsed("finetune", "--recipe", "paper").validation_decoding == "informed"


@pytest.mark.parametrize("name", [name for name in SHIPPED if name.startswith("qwen")])
def test_recommended_recipes_give_each_gpu_3000_tokens_to_coarse_tune_on(name):
    run = plan_study(name).runs[0]
    gpus = int(run.sbatch.get("nodes", 2)) * int(run.sbatch.get("gpus-per-node", 4))
    assert run.settings["batch_size"] * 50 / gpus >= 3000


def test_flags_win_over_the_recipe():
    run = parsed("finetune", "--dataset", "wnut17", "--recipe=paper-biomedlm", "--type-list", "--lora_dropout", "0")
    assert (run.dataset, run.type_list, run.lora_dropout, run.order) == (["wnut17"], True, 0, "type-first")


def test_a_command_gets_only_the_settings_that_it_has():
    assert recipe_settings("paper", "evaluate") == {"order": "type-first", "type_list": False}
    assert recipe_settings("paper-gpt2-xl", "prepare") == {"model": "openai-community/gpt2-xl"}


def test_a_child_wins_over_its_parents_sections_and_can_take_a_value_back(write):
    write("extends: paper\nepochs: 2\nlearning-rate:\nfinetune: {epochs: 4}", "parent")
    child = write("extends: [parent, biomedical]\nbatch_size: 8")
    coarse, fine = (recipe_settings(child, command) for command in ("coarse-tune", "finetune"))
    assert (coarse["epochs"], fine["epochs"], fine["batch_size"]) == (2, 4, 8)
    assert fine["dataset"] == ["jnlpba", "ncbi_disease"]
    assert "learning_rate" not in fine


def test_a_recipe_may_extend_the_shipped_one_of_its_name(write):
    assert recipe_settings(write("extends: paper\nseed: 3", "paper"), "finetune")["loss"] == "full"


def test_values_mean_what_they_would_as_flags(write):
    path = write(
        "\ufeffmodel: 1.10\r\nlearning_rate: 3e-4\r\nlora: no\r\ndataset: my file.txt\r\nwandb-group: 'null'\r\n"
        "study: {sbatch: {finetune: {time: 12:00:00}}}\r\n"
    )
    expected = {"model": "1.10", "learning_rate": 3e-4, "lora": False, "dataset": ["my file.txt"]}
    assert recipe_settings(path, "finetune") == expected | {"wandb_group": "null"}
    assert load_recipe(find_recipe(path)).sbatch["finetune"] == {"time": "12:00:00"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("learning-rat: 1", "Did you mean 'learning-rate'"),
        ("evaluate: {epochs: 1}", "'epochs' is not known under evaluate"),
        ("fine-tune: {epochs: 1}", "Did you mean 'finetune'"),
        ("epochs: many", "many"),
        ("epochs: [1, 2]", "epochs"),
        ("model: {name: x}", "model takes plain values"),
        ("batch-size: 0", "batch-size"),
        ("coarse-tune: {order: sideways}", "sideways"),
        ("batch-size: 1\nbatch_size: 2", "line 2 sets 'batch-size' a second time"),
        ("study: {stages: [train]}", "'train' is not known in stages"),
        ("study: {seeds: [-1]}", "seed"),
        ("study: {sbatch: {nodes: 2}}", "'nodes' is not known under sbatch"),
        ("extends: papr", "no recipe 'papr'"),
        ("- epochs", "key: value"),
        ("epochs: [1", "line 1"),
    ],
)
def test_a_fault_names_the_file_and_the_cause(write, text, message):
    with pytest.raises(InerdError, match=message) as caught:
        recipe_settings(write(text), "finetune")
    assert "mine.yaml" in str(caught.value)


def test_a_circle_is_refused(write):
    write("extends: mine", "other")
    with pytest.raises(InerdError, match="circle"):
        recipe_settings(write("extends: other"), "finetune")


def test_text_survives_the_way_through_flags():
    values = {"model": "--a b", "dataset": ["-x", "[1]", "a,b", "$(true)"], "lora": False, "wandb_group": "None"}
    assert from_flags("finetune", to_flags(values)) == values


def test_init_makes_copies_that_commands_use_and_never_overwrites_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "slurm").mkdir()
    assert shipped("slurm") != tmp_path / "slurm"
    copy_out(tmp_path)
    (tmp_path / "launch/recipes/paper.yaml").write_text("epochs: 7")
    copy_out(tmp_path)
    assert shipped("slurm") == tmp_path / "slurm"
    assert recipe_settings("paper-gpt2-xl", "finetune") == {"epochs": 7, "model": "openai-community/gpt2-xl"}
