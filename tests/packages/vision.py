"""timm and torchvision."""

import timm
import timm.optim
import torch
import torchvision
from support import case, filled, flat, normal
from torchvision import tv_tensors
from torchvision.transforms import v2


def output_and_gradients(model, size):
    images = normal("images", 2, 3, size, size).requires_grad_()
    output = filled(model).eval()(images)
    output.square().mean().backward()
    norms = torch.stack([parameter.grad.norm() for parameter in model.parameters()])
    return flat([output / output.abs().max(), images.grad / images.grad.abs().max(), norms.log1p()])


@case(tolerance=1e-3)
def timm_models(folder):
    names = ["test_convnext", "test_efficientnet", "test_vit"]
    results = {name: output_and_gradients(timm.create_model(name), 160) for name in names}
    with torch.no_grad():
        pretrained = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
        return results | {"pretrained": pretrained(normal("images", 1, 3, 64, 64))}


@case()
def timm_optimizers(folder):
    results = {}
    for name in ["adamwlegacy", "adan", "lamb", "lion", "nadamw"]:
        model = filled(torch.nn.Linear(4, 3))
        optimizer = timm.optim.create_optimizer_v2(model, name, lr=0.01, weight_decay=0.1)
        average = timm.utils.ModelEmaV3(model, decay=0.5)
        for _ in range(3):
            optimizer.zero_grad()
            model(normal("x", 5, 4)).square().sum().backward()
            optimizer.step()
            average.update(model)
        results[name] = flat(average.parameters())
    return results


@case(tolerance=1e-3)
def torchvision_models(folder):
    models = torchvision.models
    built = {
        "mobilenet": models.mobilenet_v3_small(num_classes=4),
        "shufflenet": models.shufflenet_v2_x0_5(num_classes=4),
        "swin": models.SwinTransformer([4, 4], 8, [2, 2], [2, 2], [4, 4], num_classes=4),
        "vit": models.VisionTransformer(32, 8, 2, 2, 16, 32, num_classes=4),
    }
    return {name: output_and_gradients(model, 32) for name, model in built.items()}


@case()
def torchvision_transforms_move_boxes_with_the_image(folder):
    image = tv_tensors.Image(normal("image", 3, 20, 30).sigmoid())
    boxes = tv_tensors.BoundingBoxes([[2.0, 3, 12, 15]], format="XYXY", canvas_size=(20, 30))
    steps = [v2.RandomHorizontalFlip(1), v2.Resize((10, 12)), v2.Pad(2), v2.GaussianBlur(3, 1)]
    image, boxes = v2.Compose(steps)(image, boxes)
    return {"image": image, "boxes": boxes, "types": [type(image).__name__, type(boxes).__name__]}
