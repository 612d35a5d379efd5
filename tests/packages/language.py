"""transformers, peft and sentence-transformers."""

import peft
import torch
import transformers
from sentence_transformers import SentenceTransformer
from support import case, filled, flat, normal
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoTokenizer

DISTILBERT = "distilbert/distilbert-base-uncased"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


@case(tolerance=1e-3)
def distilbert_logits_and_pipeline(folder):
    model = AutoModelForMaskedLM.from_pretrained(DISTILBERT)
    tokenizer = AutoTokenizer.from_pretrained(DISTILBERT)
    batch = tokenizer(["Paris is the capital of [MASK].", "Hi"], padding=True, return_tensors="pt")
    with torch.no_grad():
        logits = model(**batch).logits
    fill = transformers.pipeline("fill-mask", model=model, tokenizer=tokenizer, top_k=3)
    answers = fill("Water freezes when it is [MASK].")
    return {
        "logits": logits,
        "words": [answer["token_str"] for answer in answers],
        "scores": [answer["score"] for answer in answers],
    }


@case(tolerance=1e-3)
def smollm_logits_generate_and_lora(folder):
    model = AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32)
    batch = AutoTokenizer.from_pretrained(SMOLLM)("The capital of France is", return_tensors="pt")
    with torch.no_grad():
        results = {"logits": model(**batch).logits}
    results["generated"] = model.generate(**batch, max_new_tokens=4, do_sample=False)
    config = peft.LoraConfig(r=4, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM")
    model = filled(peft.get_peft_model(model, config), only="lora_A")
    optimizer = torch.optim.SGD([p for p in model.parameters() if p.requires_grad], lr=0.01)
    for step in range(2):
        results[f"loss {step}"] = loss = model(**batch, labels=batch.input_ids).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    with torch.no_grad():
        return results | {"merged": model.merge_and_unload()(**batch).logits}


def tiny(kind, **options):
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    config = kind.config_class(vocab_size=40, num_hidden_layers=2, **sizes, **options)
    return filled(kind(config))


def tokens(count):
    return (normal("tokens", count, 6).abs() * 15).long() % 39 + 1


@case()
def beam_search_and_a_saved_copy(folder):
    tiny(transformers.LlamaForCausalLM, tie_word_embeddings=True).save_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder)
    found = model.generate(
        tokens(2), num_beams=3, max_new_tokens=5, repetition_penalty=1.2, pad_token_id=0,
        output_scores=True, return_dict_in_generate=True,
    )  # fmt: skip
    sampled = model.generate(tokens(2), do_sample=True, top_k=1, top_p=0.9, max_new_tokens=3)
    return {
        "tokens": found.sequences,
        "scores": found.sequences_scores,
        "sampled": sampled,
        "tied": model.lm_head.weight is model.model.embed_tokens.weight,
        "dtype": transformers.AutoConfig.from_pretrained(folder).to_dict()["dtype"],
    }


@case()
def lora_with_a_trained_head_saves_and_loads(folder):
    def base():
        return tiny(transformers.BertForSequenceClassification).eval()

    config = peft.LoraConfig(r=2, task_type="SEQ_CLS", use_dora=True)
    model = filled(peft.get_peft_model(base(), config), only="default")
    model.save_pretrained(folder)
    loaded = peft.PeftModel.from_pretrained(base(), folder)
    return {"logits": loaded(tokens(2)).logits, "head": loaded.classifier.weight}


@case()
def trainer_resumes(folder):
    data = [{"input_ids": row, "labels": row} for row in tokens(16)]

    def train(**options):
        arguments = transformers.TrainingArguments(
            folder, max_steps=6, per_device_train_batch_size=2, gradient_accumulation_steps=2,
            learning_rate=0.01, warmup_steps=2, weight_decay=0.1, save_steps=3, logging_steps=1,
            train_sampling_strategy="sequential", gradient_checkpointing=True, report_to="none",
            disable_tqdm=True, use_cpu=True,
        )  # fmt: skip
        model = tiny(transformers.LlamaForCausalLM)
        trainer = transformers.Trainer(model, arguments, train_dataset=data, eval_dataset=data)
        trainer.train(**options)
        return trainer

    whole, resumed = train(), train(resume_from_checkpoint=str(folder / "checkpoint-3"))
    assert torch.equal(flat(whole.model.parameters()), flat(resumed.model.parameters()))
    return {
        "losses": [entry["loss"] for entry in resumed.state.log_history if "loss" in entry],
        "evaluated": resumed.evaluate()["eval_loss"],
        "weights": flat(resumed.model.parameters()),
    }


@case()
def sentence_embeddings(folder):
    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    vectors = model.encode(["A cat sleeps.", "A kitten is having a nap.", "Stocks fell."])
    return {"vectors": vectors, "similarity": model.similarity(vectors, vectors)}
