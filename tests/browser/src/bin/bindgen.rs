//! `bindgen INPUT.wasm FOLDER` writes the JavaScript that loads a wasm build.
//!
//! It must be of the very version of wasm-bindgen that the build resolved, which no installed tool is.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [input, folder] = <[String; 2]>::try_from(Vec::from_iter(std::env::args().skip(1)))
        .map_err(|_| "usage: bindgen INPUT.wasm FOLDER")?;
    let mut bindgen = wasm_bindgen_cli_support::Bindgen::new();
    Ok(bindgen.input_path(input).web(true)?.omit_default_module_path(false).generate(folder)?)
}
