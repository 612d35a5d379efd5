"""The names that real training scripts use most, from a scan of six popular repositories."""

import functools

import pytest

import lucid.torch as torch

NAMES = {
    "torch": """
        ByteTensor FloatTensor LongTensor Tensor abs accelerator.current_accelerator
        accelerator.device_count accelerator.is_available accelerator.set_device_index add all
        amp.autocast arange as_strided as_tensor autograd.Function autograd.Variable
        autograd.functional.vjp autograd.grad backends.cuda.matmul.allow_tf32
        backends.cudnn.allow_tf32 backends.cudnn.benchmark backends.cudnn.deterministic
        backends.mps.is_available bfloat16 bool cat ceil clamp compile cos cuda.FloatTensor
        cuda.LongTensor cuda.amp.GradScaler cuda.is_available cuda.is_bf16_supported
        cuda.manual_seed cuda.set_device cuda.synchronize device diag distributed.ReduceOp.SUM
        distributed.all_reduce distributed.destroy_process_group distributed.get_rank
        distributed.init_process_group distributed.is_initialized distributions.Categorical
        distributions.Distribution.log_prob distributions.Distribution.sample
        distributions.MultivariateNormal dot double empty enable_grad equal exp eye flatten flip
        float float16 float32 float64 from_numpy full inference_mode int32 int64 int8 is_complex
        is_floating_point is_tensor isfinite linalg.norm linalg.solve linalg.vecdot linspace load
        log log1p long manual_seed matmul max mean meshgrid min mm mul multinomial
        multiprocessing.Process multiprocessing.set_start_method multiprocessing.spawn nextafter
        nn.parallel.DistributedDataParallel nn.parallel.data_parallel no_grad norm ones ones_like
        optim.Adadelta optim.Adam optim.AdamW optim.LBFGS optim.RMSprop optim.SGD
        optim.lr_scheduler.LambdaLR optim.lr_scheduler.StepLR outer pow prod
        profiler.ProfilerActivity.CPU profiler.ProfilerActivity.CUDA profiler.profile
        profiler.schedule profiler.tensorboard_trace_handler promote_types rand randint randn
        randn_like randperm reshape round rsqrt save searchsorted serialization.safe_globals
        set_default_dtype set_grad_enabled sigmoid sign sin sort sqrt stack sum tanh tensor topk
        tril triu unsqueeze utils.data.DataLoader utils.data.Dataset utils.data.IterableDataset
        utils.data.Subset utils.data.distributed.DistributedSampler utils.data.get_worker_info
        where zeros zeros_like
    """,
    "Tensor": """
        T abs add add_ all any argmax backward bmm clamp clamp_ clip clone contiguous copy_ cpu
        cuda data detach device diag dim div div_ dot double dtype eq exp expand expand_as fill_
        flatten flip float grad is_cuda is_xpu item long mT masked_fill max mean min mm movedim
        mul mul_ ndim ndimension new_tensor new_zeros norm normal_ numel numpy permute pin_memory
        pow random_ real reciprocal repeat requires_grad requires_grad_ reshape reshape_as
        scatter_ shape size sort split sqrt squeeze std sum t tile to tolist topk transpose type
        type_as unbind uniform_ unique unsqueeze view view_as zero_
    """,
    "nn": """
        AdaptiveAvgPool2d AvgPool2d BCELoss BCEWithLogitsLoss BatchNorm1d BatchNorm2d Conv2d
        ConvTranspose2d CrossEntropyLoss DataParallel Dropout Dropout2d ELU Embedding GELU GRU
        GroupNorm InstanceNorm2d L1Loss LSTM LSTMCell LayerNorm LeakyReLU Linear MSELoss Module
        ModuleDict ModuleList MultiheadAttention NLLLoss PReLU Parameter PixelShuffle RNN ReLU
        ReflectionPad2d Sequential Sigmoid Softmax Tanh Transformer TransformerEncoder
        TransformerEncoderLayer Upsample ZeroPad2d init.calculate_gain init.constant_ init.normal_
        init.orthogonal_ init.uniform_ init.xavier_normal_ init.xavier_uniform_ init.zeros_
        utils.clip_grad_norm_ utils.rnn.pad_sequence
    """,
    "Module": """
        add_module apply children eval load_state_dict modules named_parameters parameters
        register_buffer register_parameter share_memory state_dict train training
    """,
    "nn.functional": """
        batch_norm binary_cross_entropy binary_cross_entropy_with_logits cross_entropy dropout elu
        interpolate layer_norm log_softmax max_pool2d nll_loss relu scaled_dot_product_attention
        silu smooth_l1_loss softmax
    """,
    "vision": """
        datasets.CIFAR10 datasets.FakeData datasets.ImageFolder datasets.MNIST
        models.VGG16_Weights.IMAGENET1K_V1 models.resnet18 models.vgg16 models.vgg19
        transforms.CenterCrop transforms.Compose transforms.Lambda transforms.Normalize
        transforms.RandomCrop transforms.RandomHorizontalFlip transforms.RandomResizedCrop
        transforms.Resize transforms.ToTensor utils.make_grid utils.save_image
    """,
}


def has(owner, name):
    *path, last = name.split(".")
    return hasattr(functools.reduce(getattr, path, owner), last)


@pytest.mark.parametrize("group", NAMES)
def test_every_name_resolves(group):
    owners = {"torch": torch, "Tensor": torch.eye(2), "Module": torch.nn.Module()}
    owner = owners[group] if group in owners else functools.reduce(getattr, group.split("."), torch)
    assert [name for name in NAMES[group].split() if not has(owner, name)] == []
