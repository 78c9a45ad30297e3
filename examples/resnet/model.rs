//! A ResNet. Each convolution applies its batch norm, its shortcut and its ReLU before it stores its result.

use widetile::ops::{Conv, Matmul, Pool};
use widetile::{DType, Expr, Result, Tensor};

const BATCH_NORM_EPS: f64 = 1e-5;

pub struct Config {
    /// The channels after the first convolution.
    pub stem: usize,
    /// For each stage, its blocks and their channels.
    pub stages: Vec<[usize; 2]>,
    /// Whether a block is a 3x3 convolution between two 1x1, and not two 3x3.
    pub has_bottlenecks: bool,
    pub labels: usize,
}

/// Gives the f32 weights of a name, which should have this shape.
pub type Weights<'a> = &'a dyn Fn(&str, &[usize]) -> Result<Tensor>;

/// A convolution and its batch norm, which is a factor and an offset for each filter.
struct Layer {
    filters: Tensor,
    stride: usize,
    scale: Tensor,
    shift: Tensor,
}

impl Layer {
    fn load(
        weights: Weights,
        dtype: DType,
        name: &str,
        [channels, filters, window, stride]: [usize; 4],
    ) -> Result<Self> {
        let norm =
            |part| weights(&format!("{name}.normalization.{part}"), &[filters])?.reshape(&[filters, 1, 1]);
        let scale = ((norm("running_var")?.expr() + BATCH_NORM_EPS).rsqrt() * norm("weight")?).run()?;
        let shift = (norm("bias")?.expr() - norm("running_mean")?.expr() * &scale).run()?;
        // Conv copies filters at every call, unless their channels come last and fill whole vectors.
        let filters = weights(&format!("{name}.convolution.weight"), &[filters, channels, window, window])?;
        let filters = filters.permute(&[0, 2, 3, 1])?.cast(dtype)?.permute(&[0, 3, 1, 2])?;
        Ok(Self { filters, stride, scale, shift })
    }

    fn on(&self, x: &Tensor) -> Conv {
        let conv = Conv::new(x, &self.filters).stride(self.stride).padding(self.filters.shape()[2] / 2);
        conv.then(|y| y * &self.scale + &self.shift)
    }
}

fn relu(y: Expr) -> Expr {
    y.maximum(0)
}

struct Block {
    inner: Vec<Layer>,
    last: Layer,
    /// Where the block changes the shape of its input, the shortcut must too.
    projection: Option<Layer>,
}

impl Block {
    fn apply(&self, x: &Tensor) -> Result<Tensor> {
        let shortcut = self.projection.as_ref().map_or(Ok(x.clone()), |layer| layer.on(x).run())?;
        let inner = self.inner.iter().try_fold(x.clone(), |x, layer| layer.on(&x).then(relu).run())?;
        self.last.on(&inner).then(|y| relu(y + &shortcut)).run()
    }
}

pub struct ResNet {
    stem: Layer,
    blocks: Vec<Block>,
    classifier: Tensor,
    bias: Tensor,
}

impl ResNet {
    /// The filters are kept as `dtype`, which the images should have too.
    pub fn load(config: &Config, dtype: DType, weights: Weights) -> Result<Self> {
        let layer = |name: &str, sizes| Layer::load(weights, dtype, name, sizes);
        let (mut blocks, mut channels) = (Vec::new(), config.stem);
        for (stage, &[count, width]) in config.stages.iter().enumerate() {
            for block in 0..count {
                let name = format!("resnet.encoder.stages.{stage}.layers.{block}");
                let (stride, narrow) = (if stage > 0 && block == 0 { 2 } else { 1 }, width / 4);
                let (inner, last) = match config.has_bottlenecks {
                    true => {
                        (vec![[channels, narrow, 1, 1], [narrow, narrow, 3, stride]], [narrow, width, 1, 1])
                    }
                    false => (vec![[channels, width, 3, stride]], [width, width, 3, 1]),
                };
                let numbered = |(index, sizes)| layer(&format!("{name}.layer.{index}"), sizes);
                let projection = || layer(&format!("{name}.shortcut"), [channels, width, 1, stride]);
                blocks.push(Block {
                    last: numbered((inner.len(), last))?,
                    inner: inner.into_iter().enumerate().map(numbered).collect::<Result<_>>()?,
                    projection: (channels != width || stride > 1).then(projection).transpose()?,
                });
                channels = width;
            }
        }
        Ok(Self {
            stem: layer("resnet.embedder.embedder", [3, config.stem, 7, 2])?,
            blocks,
            classifier: weights("classifier.1.weight", &[config.labels, channels])?.t()?,
            bias: weights("classifier.1.bias", &[config.labels])?,
        })
    }

    /// `images` is [batch, 3, height, width], and the result [batch, labels].
    pub fn logits(&self, images: &Tensor) -> Result<Tensor> {
        let stem = self.stem.on(images).then(relu).run()?;
        let pooled = Pool::max(&stem, [3, 3]).stride(2).padding(1).run()?;
        let features = self.blocks.iter().try_fold(pooled, |x, block| block.apply(&x))?;
        Matmul::new(&features.mean([2, 3])?, &self.classifier).addend(&self.bias, 1).run()
    }
}
