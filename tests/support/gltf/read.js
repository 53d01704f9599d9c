// node read.js FILE.glb SECONDS...: Khronos's report on the file, and each mesh's vertices as three.js skins them.
import {readFileSync} from "node:fs";
import validator from "gltf-validator";
import {AnimationMixer, LoopOnce, Vector3} from "three";
import {GLTFLoader} from "three/addons/loaders/GLTFLoader.js";

const [path, ...times] = process.argv.slice(2), bytes = new Uint8Array(readFileSync(path));
const {issues} = await validator.validateBytes(bytes);
const {scene, animations} = await new GLTFLoader().parseAsync(bytes.buffer, "");
const moments = times.map(time => {
  const mixer = new AnimationMixer(scene), meshes = {};
  for (const clip of animations) Object.assign(mixer.clipAction(clip).setLoop(LoopOnce), {clampWhenFinished: true}).play();
  mixer.update(Number(time));
  scene.updateMatrixWorld(true);
  scene.traverse(node => {
    if (!node.isSkinnedMesh) return;
    meshes[node.name] = Array.from({length: node.geometry.attributes.position.count}, (_, at) =>
      node.localToWorld(node.getVertexPosition(at, new Vector3())).toArray());
  });
  mixer.stopAllAction();
  return meshes;
});
console.log(JSON.stringify({issues: issues.messages, animations: animations.length, moments}));
